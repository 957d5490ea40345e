"""One invented invoice, as UBL, as CII and as a Factur-X PDF."""

import io

import pypdfium2

from tests.app.reading.samples import column, pdf

IBAN = "DE89370400440532013000"
UBL_NAMESPACE = "urn:oasis:names:specification:ubl:schema:xsd"

UBL = f"""<?xml version="1.0" encoding="UTF-8"?>
<Invoice xmlns="{UBL_NAMESPACE}:Invoice-2" xmlns:a="{UBL_NAMESPACE}:CommonAggregateComponents-2"
    xmlns:b="{UBL_NAMESPACE}:CommonBasicComponents-2">
  <b:ID>LJ-1042</b:ID><b:IssueDate>2024-03-04+01:00</b:IssueDate><b:DueDate>2024-04-03</b:DueDate>
  <b:InvoiceTypeCode>380</b:InvoiceTypeCode><b:DocumentCurrencyCode>EUR</b:DocumentCurrencyCode>
  <b:AccountingCost>Site 12</b:AccountingCost>
  <a:AccountingSupplierParty><a:Party><a:PartyName><b:Name>Larch</b:Name></a:PartyName>
    <a:PartyLegalEntity><b:RegistrationName>Larch &amp; Söhne
      GmbH</b:RegistrationName></a:PartyLegalEntity>
  </a:Party></a:AccountingSupplierParty>
  <a:AccountingCustomerParty><a:Party><a:PartyName><b:Name>Alder Ltd</b:Name></a:PartyName>
  </a:Party></a:AccountingCustomerParty>
  <a:PaymentMeans><a:PayeeFinancialAccount><b:ID>{IBAN}</b:ID></a:PayeeFinancialAccount>
  </a:PaymentMeans>
  <a:TaxTotal><b:TaxAmount currencyID="SEK">2147.00</b:TaxAmount></a:TaxTotal>
  <a:TaxTotal><b:TaxAmount currencyID="EUR">190.00</b:TaxAmount></a:TaxTotal>
  <a:LegalMonetaryTotal><b:TaxExclusiveAmount currencyID="EUR">1000.00</b:TaxExclusiveAmount>
    <b:TaxInclusiveAmount currencyID="EUR">1190.00</b:TaxInclusiveAmount>
    <b:PayableAmount currencyID="EUR">1190.00</b:PayableAmount></a:LegalMonetaryTotal>
  <a:InvoiceLine><b:InvoicedQuantity>2.000</b:InvoicedQuantity>
    <b:LineExtensionAmount currencyID="EUR">960.00</b:LineExtensionAmount>
    <a:Item><b:Name>Oak door</b:Name></a:Item>
    <a:Price><b:PriceAmount currencyID="EUR">480.00</b:PriceAmount></a:Price></a:InvoiceLine>
  <a:InvoiceLine><b:LineExtensionAmount currencyID="EUR">40.00</b:LineExtensionAmount>
    <a:Item><b:Name>Delivery</b:Name></a:Item></a:InvoiceLine>
</Invoice>"""

CII_LINES = """
  <IncludedSupplyChainTradeLineItem>
    <SpecifiedTradeProduct><Name>Oak door</Name></SpecifiedTradeProduct>
    <SpecifiedLineTradeAgreement><NetPriceProductTradePrice><ChargeAmount>480.00</ChargeAmount>
    </NetPriceProductTradePrice></SpecifiedLineTradeAgreement>
    <SpecifiedLineTradeDelivery><BilledQuantity>2.000</BilledQuantity></SpecifiedLineTradeDelivery>
    <SpecifiedLineTradeSettlement><SpecifiedTradeSettlementLineMonetarySummation>
      <LineTotalAmount>960.00</LineTotalAmount>
    </SpecifiedTradeSettlementLineMonetarySummation></SpecifiedLineTradeSettlement>
  </IncludedSupplyChainTradeLineItem>
  <IncludedSupplyChainTradeLineItem>
    <SpecifiedTradeProduct><Name>Delivery</Name></SpecifiedTradeProduct>
    <SpecifiedLineTradeSettlement><SpecifiedTradeSettlementLineMonetarySummation>
      <LineTotalAmount>40.00</LineTotalAmount>
    </SpecifiedTradeSettlementLineMonetarySummation></SpecifiedLineTradeSettlement>
  </IncludedSupplyChainTradeLineItem>"""

CII = f"""<CrossIndustryInvoice
  xmlns="urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100">
<ExchangedDocument><ID>LJ-1042</ID><TypeCode>380</TypeCode>
  <IssueDateTime><DateTimeString format="102">20240304</DateTimeString></IssueDateTime>
</ExchangedDocument>
<SupplyChainTradeTransaction>{CII_LINES}
  <ApplicableHeaderTradeAgreement>
    <SellerTradeParty><Name>Larch &amp; Söhne GmbH</Name></SellerTradeParty>
    <BuyerTradeParty><Name>Alder Ltd</Name></BuyerTradeParty>
  </ApplicableHeaderTradeAgreement>
  <ApplicableHeaderTradeSettlement><InvoiceCurrencyCode>EUR</InvoiceCurrencyCode>
    <SpecifiedTradeSettlementPaymentMeans><PayeePartyCreditorFinancialAccount>
      <IBANID>{IBAN}</IBANID>
    </PayeePartyCreditorFinancialAccount></SpecifiedTradeSettlementPaymentMeans>
    <SpecifiedTradePaymentTerms><DueDateDateTime>
      <DateTimeString format="102">20240403</DateTimeString>
    </DueDateDateTime></SpecifiedTradePaymentTerms>
    <SpecifiedTradeSettlementHeaderMonetarySummation>
      <TaxBasisTotalAmount>1000.00</TaxBasisTotalAmount>
      <TaxTotalAmount currencyID="SEK">2147.00</TaxTotalAmount>
      <TaxTotalAmount currencyID="EUR">190.00</TaxTotalAmount>
      <GrandTotalAmount>1190.00</GrandTotalAmount><DuePayableAmount>1190.00</DuePayableAmount>
    </SpecifiedTradeSettlementHeaderMonetarySummation>
  </ApplicableHeaderTradeSettlement>
</SupplyChainTradeTransaction></CrossIndustryInvoice>"""

PAGE = (
    "Larch & Söhne GmbH",
    "Invoice LJ-1042",
    "Oak door 2 480,00 960,00",
    "Delivery 40,00",
    "Net 1.000,00",
    "VAT 190,00",
    "Total 1.190,00 EUR",
    "IBAN DE89 3704 0044 0532 0130 00",
)


def factur_x(xml=CII, page=PAGE, name="factur-x.xml"):
    document = pypdfium2.PdfDocument(pdf(column(50, 100, *page)))
    document.new_attachment(name).set_data(xml.encode())
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()
